# Cool and muted.
format: 1
dark: true
background: "#1d2830"
surface: "#25333d"
panel: "#354854"
foreground: "#dce8ec"
primary: "#7cc7dd"
secondary: "#92d6c2"
accent: "#bfa8e8"
success: "#9bd394"
warning: "#e6cb8a"
error: "#f08f8f"
