"""The workbench: its pages, and the session that they share."""

import streamlit as st

from vdcores_app.launch import Launch
from vdcores_app.pages.run import run_page
from vdcores_app.session import Session

st.set_page_config(page_title="VDCores Workbench", layout="wide")
st.html("<style>[data-testid=stMainBlockContainer] { padding-inline: min(4vw, 2.5rem); }</style>")
if "session" not in st.session_state:
    st.session_state.session = Session.opening(Launch.current())
st.navigation([st.Page(run_page, title="VDCores Workbench")]).run()
