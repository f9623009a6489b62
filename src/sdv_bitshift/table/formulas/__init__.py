"""The search for columns that follow from others by arithmetic, exactly or nearly."""
