/** The engine's `Request` ignores the option `redirect`, which libraries set there. */

type Mode = Request["redirect"];

const modes = new WeakMap<object, Mode>();

export class RequestWithRedirect extends Request {
  constructor(input: string | URL | Request, options?: RequestInit) {
    super(input, options);
    const mode = options?.redirect ?? (input instanceof Request ? input.redirect : "follow");
    if (!["follow", "manual", "error"].includes(mode)) {
      throw new TypeError("redirect must be follow, manual or error");
    }
    modes.set(this, mode);
  }
}

// Node's types declare these two as fields, which a subclass cannot override in its body.
Object.defineProperties(RequestWithRedirect.prototype, {
  redirect: {
    get(this: Request) {
      return modes.get(this);
    },
  },
  clone: {
    writable: true,
    value(this: Request) {
      const copy = engineClone.call(this);
      modes.set(copy, this.redirect);
      return Object.setPrototypeOf(copy, RequestWithRedirect.prototype) as Request;
    },
  },
});

const engineClone = Request.prototype.clone;
