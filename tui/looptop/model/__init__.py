"""Events in, frozen snapshots out. No I/O, and no clock but the times that events carry."""
