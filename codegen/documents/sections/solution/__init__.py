"""The Solution section: from "set the derivative to zero" to the boxed estimates."""
