"""The Streamlit pages. `main.py` is the script that the server runs."""
