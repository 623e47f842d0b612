"""Quality checks of one finished translation against its source. They need no model."""
