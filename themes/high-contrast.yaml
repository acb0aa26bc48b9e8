# Pure black and white, with saturated accents.
format: 1
dark: true
background: "#000000"
surface: "#1c1c1c"
panel: "#404040"
foreground: "#ffffff"
primary: "#ffff00"
secondary: "#00ffff"
accent: "#ff9cff"
success: "#4dff4d"
warning: "#ffc400"
error: "#ff7070"
