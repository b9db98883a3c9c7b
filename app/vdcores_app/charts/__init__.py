"""Plotly figures and Graphviz pictures. Nothing here imports Streamlit."""
