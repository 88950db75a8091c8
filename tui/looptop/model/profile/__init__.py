"""Where a loop's busy time goes, by stack, line and route."""
