"""Which image and text encoder, with which recommender, is worth its cost on your data?"""
