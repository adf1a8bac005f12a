"""What only rebuilds the shipped files. It is in the checkout, and not in the installed package."""
