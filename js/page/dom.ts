// The little that both pages need of a framework.

export function byId<T extends HTMLElement>(id: string, type: new () => T): T {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} '${id}'`);
  return found;
}

/** Strings become text, never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Only a picture of a number, which must also be there as text. */
export function bar(share: number): HTMLElement {
  const made = element("span", { className: "bar", ariaHidden: "true" });
  made.style.setProperty("--share", String(Math.min(Math.max(share, 0), 1)));
  return made;
}

/** Hides the element when there is nothing to say. */
export function say(target: HTMLElement, text: string): void {
  target.textContent = text;
  target.hidden = text === "";
}

/** Work on the CPU never waits for anything, so without this the page would neither draw nor hear a click. */
export function letPageDraw(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve));
}

/** Puts choices into the address, and takes out those that are empty. */
export function keepInAddress(choices: Record<string, string>): void {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(choices)) {
    if (value === "") address.searchParams.delete(name);
    else address.searchParams.set(name, value);
  }
  address.search = address.search.replaceAll("%2C", ",");
  try {
    history.replaceState(null, "", address);
  } catch {
    // Safari limits how often a page may do this, which fast typing reaches.
  }
}
