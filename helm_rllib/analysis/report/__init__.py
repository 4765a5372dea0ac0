"""From run folders to tables and figures. It needs neither Ray nor torch."""
