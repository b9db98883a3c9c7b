"""Files made from runs and sweeps: reports, figures for a paper, traces and tables. No Streamlit here."""
