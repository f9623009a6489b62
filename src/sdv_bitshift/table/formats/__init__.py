"""How columns are spelled: text, dates and dtypes to floats, and back."""
