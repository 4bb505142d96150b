"""What an event means for an application: with a declared model, or in Nodease."""
