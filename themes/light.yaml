# For bright rooms.
format: 1
dark: false
background: "#fbfaf7"
surface: "#eeece5"
panel: "#d9d6cb"
foreground: "#23272f"
primary: "#2456c4"
secondary: "#0b6f7d"
accent: "#8636b8"
success: "#1b7133"
warning: "#8a5700"
error: "#bd2130"
