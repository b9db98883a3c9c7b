"""What Streamlit serves: the workbench, behind its token if it has one."""

import streamlit as st
from starlette.middleware import Middleware

from vdcores_app.access import TokenGate
from vdcores_app.launch import Launch
from vdcores_app.server import SCRIPT

_token = Launch.current().token
app = st.App(SCRIPT, middleware=[Middleware(TokenGate, _token)] if _token else [])
