"""The tabs of the dashboard, and its dialogs."""
