"""Gradient-free methods: they try whole policies and see only the return of each."""
