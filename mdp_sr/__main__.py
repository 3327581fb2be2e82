from mdp_sr.cli.app import main

main()
