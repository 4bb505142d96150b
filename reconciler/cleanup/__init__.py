"""The cycle for one batch of events, which joins the database and the stores."""
