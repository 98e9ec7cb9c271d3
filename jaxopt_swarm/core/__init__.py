"""Problems, variables, ranking, random numbers and the context that algorithms work through."""
