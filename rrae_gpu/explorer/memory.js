// What survives a reload, in the browser's own database.

const MOST_TABS = 8; // whose records are kept

const finished = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

const opening = indexedDB.open("rrae-gpu");
opening.onupgradeneeded = () => opening.result.createObjectStore("work");
const database = await finished(opening).catch(() => null); // a private window may have none

const store = (mode) => database.transaction("work", mode).objectStore("work");

// Each tab has its own records of a part. A new tab starts from those of the newest one.
export async function memoryOf(part) {
  if (!database) return { recall: () => null, keep: () => {} };
  const tab = Number((sessionStorage.tab ??= Date.now()));
  const keys = await finished(store().getAllKeys(IDBKeyRange.bound([part], [part, Infinity])));
  const tabs = [...new Set(keys.map((key) => key[1]))], source = tabs.includes(tab) ? tab : (tabs.at(-1) ?? tab);
  for (const key of keys) if (key[1] !== source && tabs.indexOf(key[1]) < tabs.length - MOST_TABS) store("readwrite").delete(key);
  return {
    recall: (name) => finished(store().get([part, source, name])),
    keep: (name, value) => store("readwrite").put(value, [part, tab, name]).transaction.commit(),
  };
}
