// What survives a reload, in the browser's own database.

const finished = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

const opening = indexedDB.open("rrae-gpu");
opening.onupgradeneeded = () => opening.result.createObjectStore("work");
const database = await finished(opening).catch(() => null); // a private window may have none

export const recall = (key) => database && finished(database.transaction("work").objectStore("work").get(key));

export function keep(key, value) {
  const transaction = database?.transaction("work", "readwrite");
  transaction?.objectStore("work").put(value, key);
  transaction?.commit();
}
