"""A copy of Nodease's deletes, undos and holds outside the database, and their replay after a restore."""
