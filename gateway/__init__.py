"""The operator's service: it drives rounds and unlearning, and answers predictions."""
