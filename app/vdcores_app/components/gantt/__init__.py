"""The zoomable Gantt chart of virtual cores: canvases in a Streamlit component, with no build step."""
