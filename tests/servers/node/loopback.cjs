// Preloaded into server-everything, which would otherwise listen on every interface and not say on which port.
const net = require("node:net");
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.error(`Serving at http://127.0.0.1:${this.address().port}`));
};
