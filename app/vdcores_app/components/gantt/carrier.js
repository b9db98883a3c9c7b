// Streamlit calls this with the length of a delivery's name (one byte), the name, and the trace.

export default function deliver({ data }) {
  const name = new TextDecoder().decode(data.subarray(1, 1 + data[0]));
  delivery(name).arrive(data.subarray(1 + data[0]));
  return () => deliveries.delete(name);
}
