"""The method of Ghoorchian, Rahimian and Girdzijauskas (2015)."""
