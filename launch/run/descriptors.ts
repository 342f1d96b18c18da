/** The sockets that a rank inherits from `ringwire run`, after the standard streams. */
export const PMI_FD = 3;
/** The rank dies when the launcher's end closes, and writes here the time at which it began to exit. */
export const LIFELINE_FD = 4;
