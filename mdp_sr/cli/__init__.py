"""The command line: arguments and printing. Commands import what they need, so that --help is quick."""
