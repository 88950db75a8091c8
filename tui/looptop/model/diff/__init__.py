"""Did it help? Compares two reports. Every figure goes through the one test in estimate.py."""
