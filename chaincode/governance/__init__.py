"""Founding a federation, amending its rules, and enrolling and revoking participants."""
