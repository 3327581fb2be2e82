"""What both searches share: mutation, listing short shapes, and fitting and rounding constants."""
