"""The rating track: Vente and Beel's "The Potential of AutoML for Recommender Systems"."""
