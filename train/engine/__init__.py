"""What every recipe shares: the loop and the run folder."""
