"""What a backend's recorder hands to the search for the operation at fault."""
