"""Methods for choices whose reward comes at once, and that change nothing afterwards."""
