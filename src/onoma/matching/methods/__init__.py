"""The methods of Schneider, Mukherjee and Dragut (2018), which match records by their reviews."""
