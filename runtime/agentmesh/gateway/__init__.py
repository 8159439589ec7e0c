"""The mesh's front door. One replica at a time also keeps house: timers, the index and retention."""
