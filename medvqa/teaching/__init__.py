"""Cases, simulated lesions and the quiz."""
