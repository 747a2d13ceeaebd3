"""From a user's table to the arrays of one model: binding, coding and blocks of rows."""
