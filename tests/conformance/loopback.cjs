// Preloaded into the suite, whose servers would listen on every interface. They ask for their port straight after
// listen(), so it cannot be given a host: that would bind later.
const net = require("node:net");
const bind = net.Server.prototype._listen2;
if (!bind) throw new Error("this version of Node cannot be kept on loopback");
net.Server.prototype._listen2 = function (address, port, addressType, ...rest) {
  return address ? bind.call(this, address, port, addressType, ...rest) : bind.call(this, "127.0.0.1", port, 4, ...rest);
};
