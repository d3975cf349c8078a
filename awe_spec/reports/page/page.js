// Hides what the reader has not chosen. Each choice's value is the CSS class of what belongs to it.
const choices = document.getElementById("choices");
const hiding = document.getElementById("hiding");
const methods = [...choices.querySelectorAll("input")];

function applyChoices() {
  const hidden = methods.filter((box) => !box.checked).map((box) => box.value);
  choices.querySelector("output").value = methods.length - hidden.length;
  for (const list of choices.querySelectorAll("select")) {
    // The option without a value shows everything.
    const others = [...list.options].filter((option) => list.value && option.value && !option.selected);
    hidden.push(...others.map((option) => option.value));
  }
  hiding.textContent = hidden.map((name) => `.${name} { display: none !important }`).join("\n");
  for (const group of document.querySelectorAll(".optional")) {
    const parts = [...group.querySelectorAll(".part")];
    group.classList.toggle("empty", parts.every((part) => hidden.some((name) => part.classList.contains(name))));
  }
}

choices.addEventListener("change", applyChoices);
for (const button of choices.querySelectorAll("button")) {
  button.addEventListener("click", () => {
    for (const box of methods) box.checked = button.value === "all";
    applyChoices();
  });
}
choices.hidden = false;
applyChoices();

// Phones hide scroll bars, so a table says in words when it has more columns than fit.
const watcher = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const frame = target.closest(".scroll");
    frame.parentElement.classList.toggle("overflowing", frame.scrollWidth > frame.clientWidth + 1);
  }
});
for (const each of document.querySelectorAll(".scroll, .scroll > table")) watcher.observe(each);
