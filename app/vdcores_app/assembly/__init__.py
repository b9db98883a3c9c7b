"""Putting a scenario together by hand. Nothing here imports Streamlit."""
