# The default. Copy any of these files to the 'themes' folder in your config folder to make your own.
format: 1
dark: true
background: "#12151c"
surface: "#1a1f2a"
panel: "#2a3142"
foreground: "#dbe1ee"
primary: "#7ea6ff"
secondary: "#62cfd9"
accent: "#c99bff"
success: "#7fd88f"
warning: "#ecc371"
error: "#ff7b86"
