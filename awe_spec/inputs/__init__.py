"""Opening what a spec names: datasets, weights and descriptions. Only this folder fetches and pins them."""
