"""Running an agent: its updates, and the policies that come of them."""
