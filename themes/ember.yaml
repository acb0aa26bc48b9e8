# Warm and dark.
format: 1
dark: true
background: "#1b1614"
surface: "#26201d"
panel: "#3b312b"
foreground: "#eddfd0"
primary: "#f2a65a"
secondary: "#8fc7b5"
accent: "#e891a8"
success: "#a9cf7a"
warning: "#ead06f"
error: "#f7766b"
