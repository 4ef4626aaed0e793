"""Diagrams as plain shapes. Each is one function from data to a scene, which either painter can draw."""
