"""The built-in models. They use the public interface and get no other help."""
