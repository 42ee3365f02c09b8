/** Talon uses an id up even when it drops the event, so each resend is a new generation of the message's id. */
export function eventId(guid: string, generation: number): string {
  return generation === 0 ? guid : `${guid}~r${generation}`;
}

/** Whether two event ids are generations of one message. */
export function sameMessage(left: string | undefined, right: string): boolean {
  const guidOf = (id: string): string => id.replace(/~r\d+$/, "");
  return left !== undefined && guidOf(left) === guidOf(right);
}
